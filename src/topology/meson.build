# The public library needs hwloc alone. The other files here serve the commands.
libtreadle_sources = files(
  'bind.c',
  'caches.c',
  'core_kinds.c',
  'detect.c',
  'order.c',
  'print.c',
  'sct.c',
  'topology.c',
)
sources += libtreadle_sources + files(
  'cpu_names.c',
  'cpuset.c',
  'devices.c',
  'facts.c',
  'load.c',
  'machine.c',
  'parts.c',
)

libtreadle = library(
  'treadle', libtreadle_sources, 'span.c',
  include_directories: includes,
  dependencies: dependency('hwloc'),
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libtreadle.sym',
  link_depends: 'libtreadle.sym',
  version: meson.project_version(),
  install: true,
)
install_headers('../../include/treadle/treadle.h', subdir: 'treadle')
import('pkgconfig').generate(
  libtreadle,
  description: 'Erlang\'s CPU topologies and bind orders for any runtime',
  subdirs: '.',
)

executable(
  'worker-pool', '../../examples/worker_pool.c',
  include_directories: includes,
  link_with: libtreadle,
  dependencies: dependency('threads'),
)
