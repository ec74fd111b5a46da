cmocka = dependency('cmocka')

foreach file : run_command('sh', '-c', 'ls test_*.c 2>/dev/null; true', check: true).stdout().split()
  name = file.split('.')[0]
  test(name, executable(name, file, dependencies: [core_dep, cmocka]))
endforeach
