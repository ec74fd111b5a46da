viewer = meson.project_source_root() / 'viewer'
viewer_files = [viewer / 'body.html', viewer / 'style.css']
foreach module : [
  'bands', 'dom', 'flame', 'format', 'input', 'lane', 'main', 'model', 'overlays', 'panel',
  'rows', 'ruler', 'source', 'state', 'theme', 'timeline', 'tooltip',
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
