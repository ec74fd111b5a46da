sources += files(
  'cpython/describe.c',
  'cpython/layouts.c',
  'cpython/names.c',
  'cpython/runtime.c',
  'cpython/walk.c',
)
