project('lateen-doca', 'c', default_options: ['c_std=gnu11', 'warning_level=1'], meson_version: '>=0.61')

add_project_arguments('-DDOCA_ALLOW_EXPERIMENTAL_API', '-DALLOW_EXPERIMENTAL_API', language: 'c')

sources = files(
  'counts.c', 'devices.c', 'driver.c', 'entries.c', 'fields.c', 'handover.c', 'nf.c', 'pipes.c',
  'ports.c', 'resolver.c', 'resolving.c', 'routing.c', 'rules.c', 'tables.c',
)

if get_option('model')
  sources += files(
    'model/devices.c', 'model/entries.c', 'model/pipes.c', 'model/ports.c', 'model/replay.c', 'model/wire.c',
  )
  doca = [declare_dependency(include_directories: 'model/include'), dependency('threads')]
else
  sources += files('queues.c')
  doca = [dependency('libdpdk')]
  foreach name : ['doca-common', 'doca-flow', 'doca-dpdk-bridge']
    doca += dependency(name, version: '>=3.3')
  endforeach
endif

shared_library('lateen_doca', sources, dependencies: doca, install: true)
install_headers('lateen_driver.h')
