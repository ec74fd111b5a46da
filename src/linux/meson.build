sources += files(
  'cgroup.c',
  'descriptor.c',
  'file_view.c',
  'linkage.c',
  'procfs.c',
  'remote_memory.c',
)
