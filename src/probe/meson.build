probe_sources = files(
  '../cpython/describe.c',
  '../cpython/layouts.c',
  '../cpython/names.c',
  '../cpython/walk.c',
  'fair.c',
  'gil.c',
  'hooks.c',
  'inspect.c',
  'python.c',
  'real.c',
  'record.c',
  'ring.c',
)

shared_module(
  'treadle-probe', probe_sources,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  c_args: ['-fno-plt', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS'],
  # Before glibc 2.34 the thread and loader functions lived in libraries of their own.
  link_args: ['-Wl,-z,now,-z,nodelete,-z,defs', '-Wl,--no-as-needed', '-l:libdl.so.2', '-l:libpthread.so.0'],
  override_options: ['b_sanitize=none', 'optimization=2'],
  install: true,
  install_dir: guest_dir,
)
