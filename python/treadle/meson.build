# It links no C library, so that it loads under glibc and musl alike.
shared_module(
  '_marks', '../marks.c',
  name_prefix: '',
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  c_args: preload_args,
  link_args: ['-nostdlib', '-Wl,-z,now,-z,nodelete'],
  override_options: preload_options,
  install: true,
  install_dir: python_dir / 'treadle',
)

foreach name : [
  '__init__.py', '_decorator.py', '_marks.pyi', 'middleware.py', 'py.typed', 'pytest_plugin.py',
  'recording.py',
]
  custom_target(
    input: name,
    output: name,
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: python_dir / 'treadle',
  )
endforeach
