executable('synthesize', 'synthesize.c', dependencies: core_dep)
