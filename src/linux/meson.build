sources += files(
  'cgroup.c',
  'descriptor.c',
  'linkage.c',
  'procfs.c',
  'remote_memory.c',
)
