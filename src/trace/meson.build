sources += files(
  'archive.c',
  'catalog.c',
  'encoder.c',
  'flight.c',
  'format.c',
  'gil_line.c',
  'gil_log.c',
  'reader.c',
  'resource.c',
  'wall_clock.c',
  'writer.c',
)
