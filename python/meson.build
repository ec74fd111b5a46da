# Where Debian's Pythons look. The module suits every version, so the folder names none.
python_dir = 'lib' / 'python3' / 'dist-packages'

subdir('treadle')
subdir('treadle.dist-info')
