sources += files(
  'attach/context.c',
  'attach/filter.c',
  'attach/image.c',
  'attach/interpreter.c',
  'attach/objects.c',
  'attach/process.c',
  'attach/refusal.c',
  'attach/remote_call.c',
  'launch.c',
  'preload.c',
  'signal_forwarding.c',
)
