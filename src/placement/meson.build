sources += files(
  'binding_status.c',
  'cpu_conflicts.c',
  'external_binder.c',
  'idle_slots.c',
  'memory.c',
  'original_mask.c',
  'placement.c',
  'slot_table.c',
)
