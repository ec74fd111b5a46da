project(
  'treadle', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DTREADLE_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', '-Wshadow', '-Wformat=2', '-Wno-format-nonliteral',
  '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla',
  language: 'c',
)

includes = include_directories('src', 'include')
libraries = [
  dependency('glib-2.0', version: '>=2.68', include_type: 'system'),
  dependency('hwloc', version: '>=2.4'),
  dependency('jansson'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('libevent_core'),
  dependency('libevent_extra'),
  dependency('libprotobuf-c'),
  dependency('libzstd'),
  dependency('ncursesw'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('iberty'),
  cc.find_library('m'),
]

# The command finds its preloaded libraries in ../lib/treadle from itself, or beside itself in a build tree.
preload_dir = 'lib' / 'treadle'

sources = []
foreach folder : [
  'base', 'linux', 'runtimes', 'preload', 'preload/bind', 'trace', 'topology', 'placement',
  'process', 'capture', 'analysis', 'tune', 'output', 'cli',
]
  subdir('src' / folder)
endforeach

core = static_library(
  'core', sources,
  c_args: get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : [],
  include_directories: includes,
  dependencies: libraries,
)
core_dep = declare_dependency(link_with: core, include_directories: includes, dependencies: libraries)

treadle = executable('treadle', command_sources, dependencies: core_dep, install: true)

subdir('python')
subdir('packaging')

if get_option('tests')
  subdir('bench')
  subdir('tests/unit')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif
