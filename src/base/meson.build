sources += files(
  'outfile.c',
  'procfs.c',
  'text.c',
  'units.c',
)
