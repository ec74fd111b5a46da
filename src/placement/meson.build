sources += files(
  'binding_status.c',
  'cpu_conflicts.c',
  'external_binder.c',
  'original_mask.c',
  'slot_table.c',
)
