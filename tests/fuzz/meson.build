foreach name : ['gil_log', 'lines', 'ring', 'sct', 'trace', 'waits']
  executable(
    name, name + '.c',
    dependencies: core_dep,
    c_args: ['-fsanitize=fuzzer', '-Wno-missing-prototypes'],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
