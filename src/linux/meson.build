sources += files(
  'cgroup.c',
  'descriptor.c',
  'file_view.c',
  'fatal_calls.c',
  'linkage.c',
  'procfs.c',
  'remote_memory.c',
)
