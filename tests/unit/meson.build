cmocka = dependency('cmocka')

foreach name : ['blocked_call', 'cgroup', 'flight', 'live', 'search', 'trace', 'trigger', 'wall_clock', 'windows', 'zoom']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core_dep, cmocka]))
endforeach

executable('write_trace', 'write_trace.c', dependencies: core_dep)
