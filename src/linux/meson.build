sources += files(
  'cgroup.c',
  'linkage.c',
  'procfs.c',
  'remote_memory.c',
)
