protoc = find_program('protoc-c')

foreach name : ['perfetto', 'pprof']
  sources += custom_target(
    name + '_proto',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@CURRENT_SOURCE_DIR@/@PLAINNAME@'],
  )
endforeach
