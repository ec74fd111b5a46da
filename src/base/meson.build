sources += files(
  'outfile.c',
  'text.c',
  'units.c',
)
