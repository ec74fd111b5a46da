# The pages and completions are made from the command's own help, so it has to run here.
if not meson.is_cross_build()
  meson.add_install_script(
    find_program('manual.py'), treadle, get_option('mandir'), get_option('datadir'),
  )
endif
