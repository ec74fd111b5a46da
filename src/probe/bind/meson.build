# libc.h says why no C library is linked. An old glibc keeps dlsym and threads in these two.
bind_link_args = ['-nostdlib', '-Wl,-z,now,-z,nodelete']
if cc.get_define('__GLIBC__', prefix: '#include <features.h>') != ''
  bind_link_args += ['-Wl,--no-as-needed', '-l:libdl.so.2', '-l:libpthread.so.0']
endif

foreach name : ['treadle-bind', 'treadle-bind-musl']
  shared_module(
    name, 'programs.c', 'seat.c', 'threads.c',
    include_directories: includes,
    c_args: ['-U_FORTIFY_SOURCE', '-fno-stack-protector', '-fno-delete-null-pointer-checks']
      + cc.get_supported_arguments('-mno-outline-atomics', '-Wno-nonnull-compare'),
    link_args: bind_link_args,
    gnu_symbol_visibility: 'hidden',
    override_options: ['b_sanitize=none', 'b_coverage=false'],
    install: true,
    install_dir: guest_dir,
  )
endforeach
