bind_sources = files(
  '../../runtimes/cpython/describe.c',
  '../../runtimes/cpython/layouts.c',
  '../../runtimes/cpython/names.c',
  '../../runtimes/cpython/objects.c',
  '../../runtimes/cpython/walk.c',
  '../common/python.c',
  '../common/sanitizer.c',
  'busy.c',
  'names.c',
  'programs.c',
  'reserve.c',
  'slot.c',
  'threads.c',
)

foreach suffix, libc_args : preload_kinds
  shared_module(
    'treadle-bind' + suffix, bind_sources,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    c_args: preload_args + libc_args + ['-fno-delete-null-pointer-checks']
      + cc.get_supported_arguments('-Wno-nonnull-compare'),
    link_args: preload_link_args,
    override_options: preload_options,
    install: true,
    install_dir: preload_dir,
  )
endforeach
