sources += files(
  'describe.c',
  'layouts.c',
  'names.c',
  'runtime.c',
  'walk.c',
)
