project(
  'treadle', 'c',
  version: '0.1.0',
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
  dependency('libelf'),
  dependency('libevent_core'),
  dependency('libevent_extra'),
  dependency('libprotobuf-c'),
  dependency('libzstd'),
  dependency('ncursesw'),
  dependency('smartcols', include_type: 'system'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('m'),
]

# The command finds its guests in ../lib/treadle from itself, or beside itself in a build tree.
guest_dir = 'lib' / 'treadle'

sources = []
subdir('src/topology')
subdir('src/probe')
subdir('src/probe/bind')
subdir('src/output/view')
subdir('src/output/export')
sources += run_command('sh', '-c', 'find src/base src/output src/analysis src/capture src/trace src/topology src/cpython -name "*.c" | sort', check: true).stdout().split()

core = static_library('core', sources, c_args: get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : [], include_directories: includes, dependencies: libraries)
core_dep = declare_dependency(link_with: core, include_directories: includes, dependencies: libraries)

treadle = executable('treadle', run_command('sh', '-c', 'ls src/cli/*.c', check: true).stdout().split(), dependencies: core_dep, install: true)

subdir('packaging')

if get_option('tests')
  subdir('bench')
  subdir('tests/unit')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif
