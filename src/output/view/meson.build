viewer = meson.project_source_root() / 'viewer'
viewer_files = [viewer / 'body.html', viewer / 'style.css']
foreach module : [
  'address', 'axis', 'bands', 'chain', 'dom', 'flame', 'flametree', 'format', 'hover', 'input',
  'labels', 'lane', 'layers', 'legend', 'links', 'main', 'model', 'overlays', 'panel', 'range',
  'rows', 'ruler', 'source', 'spot', 'state', 'steps', 'theme', 'timeline', 'tooltip',
]
  viewer_files += viewer / module + '.js'
endforeach

sources += custom_target(
  'assets.c',
  input: viewer_files,
  output: 'assets.c',
  command: [find_program('embed.sh'), '@INPUT@'],
  capture: true,
)
