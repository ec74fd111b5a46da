sources += files(
  'cpython/awaited.c',
  'cpython/backlog.c',
  'cpython/describe.c',
  'cpython/holds.c',
  'cpython/layouts.c',
  'cpython/locks.c',
  'cpython/names.c',
  'cpython/objects.c',
  'cpython/runtime.c',
  'cpython/tasks.c',
  'cpython/variables.c',
  'cpython/walk.c',
)
