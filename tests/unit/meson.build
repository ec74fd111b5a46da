cmocka = dependency('cmocka')

foreach name : ['cgroup', 'search', 'trace', 'trigger', 'zoom']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core_dep, cmocka]))
endforeach
