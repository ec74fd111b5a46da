# pytest finds its plug-ins through these.
foreach name : ['METADATA', 'entry_points.txt']
  configure_file(
    input: name,
    output: name,
    configuration: {'VERSION': meson.project_version()},
    install_dir: python_dir / 'treadle.dist-info',
  )
endforeach
