project('lateen-doca', 'c', default_options: ['c_std=gnu11', 'warning_level=1'], meson_version: '>=0.61')

add_project_arguments('-DDOCA_ALLOW_EXPERIMENTAL_API', language: 'c')

sources = files(
  'counts.c', 'driver.c', 'entries.c', 'fields.c', 'nf.c', 'pipes.c', 'ports.c', 'resolving.c',
  'rules.c', 'tables.c',
)

if get_option('model')
  sources += files('model/entries.c', 'model/pipes.c', 'model/ports.c', 'model/replay.c', 'model/wire.c')
  doca = declare_dependency(include_directories: 'model/include')
else
  doca = [dependency('doca-common', version: '>=3.3'), dependency('doca-flow', version: '>=3.3')]
endif

shared_library('lateen_doca', sources, dependencies: doca, install: true)
install_headers('lateen_driver.h')
