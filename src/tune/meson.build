sources += files(
  'runner.c',
  'search.c',
)
