sources += files(
  'figure.c',
  'runner.c',
  'search.c',
  'settings.c',
  'traits.c',
)
