probe_sources = files(
  '../runtimes/cpython/awaited.c',
  '../runtimes/cpython/describe.c',
  '../runtimes/cpython/holds.c',
  '../runtimes/cpython/layouts.c',
  '../runtimes/cpython/locks.c',
  '../runtimes/cpython/names.c',
  '../runtimes/cpython/objects.c',
  '../runtimes/cpython/walk.c',
  'gil/attach.c',
  'gil/fair.c',
  'gil/fair_cpu.c',
  'gil/gil.c',
  'gil/hooks.c',
  'gil/inspect.c',
  'common/filters.c',
  'common/python.c',
  'common/real.c',
  'gil/patches.c',
  'gil/quick_calls.c',
  'gil/start.c',
  'gil/record.c',
  'gil/ring.c',
  'common/sanitizer.c',
  'gil/ticks.c',
  'gil/ticks_monitor.c',
  'common/own_stack.c',
  'common/ring_file.c',
  'waits/call_hooks.c',
  'waits/calls.c',
  'waits/fork.c',
  'waits/lanes.c',
  'waits/names.c',
  'waits/marks.c',
  'waits/semaphores.c',
  'waits/spins.c',
  'waits/stacks.c',
  'waits/turns.c',
)

# libc.h says why no C library is linked. An old glibc keeps dlsym and threads in these two.
preload_link_args = ['-nostdlib', '-Wl,-z,now,-z,nodelete,--build-id']
has_glibc = cc.get_define('__GLIBC__', prefix: '#include <features.h>') != ''
if has_glibc
  preload_link_args += ['-Wl,--no-as-needed', '-l:libdl.so.2', '-l:libpthread.so.0']
endif
preload_args = ['-fno-plt', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS']
preload_args += {'aarch64': ['-mno-outline-atomics'], 'x86_64': ['-mprfchw']}.get(
  host_machine.cpu_family(), [],
)
preload_options = ['b_sanitize=none', 'b_coverage=false', 'optimization=2']
preload_kinds = {'': [], '-musl': ['-DPRELOAD_FOR_MUSL']}

foreach suffix, libc_args : preload_kinds
  versioned = has_glibc and suffix == '' and host_machine.cpu_family() == 'x86_64'
  versions = meson.current_source_dir() / 'gil' / 'versions.map'
  shared_module(
    'treadle-probe' + suffix, probe_sources, versioned ? files('gil/old_condvars.c') : [],
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    c_args: preload_args + libc_args,
    link_args: preload_link_args + (versioned ? ['-Wl,--version-script=' + versions] : []),
    link_depends: versions,
    override_options: preload_options,
    install: true,
    install_dir: preload_dir,
  )
endforeach
