bind_sources = files(
  '../../cpython/describe.c',
  '../../cpython/layouts.c',
  '../../cpython/names.c',
  '../../cpython/walk.c',
  '../python.c',
  '../sanitizer.c',
  'names.c',
  'programs.c',
  'seat.c',
  'threads.c',
)

foreach suffix, libc_args : guest_kinds
  shared_module(
    'treadle-bind' + suffix, bind_sources,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    c_args: guest_args + libc_args + ['-fno-delete-null-pointer-checks']
      + cc.get_supported_arguments('-Wno-nonnull-compare'),
    link_args: guest_link_args,
    override_options: guest_options,
    install: true,
    install_dir: guest_dir,
  )
endforeach
