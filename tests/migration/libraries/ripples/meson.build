project('ripples', 'c', 'cpp', default_options: ['cpp_std=c++17'])

py = import('python').find_installation(pure: false)
py.install_sources('ripples/__init__.py', subdir: 'ripples')

headers = run_command(py, '-c', 'import numpy, pythran; print(numpy.get_include()); print(pythran.get_include())', check: true)
flags = ['-DENABLE_PYTHON_MODULE', '-D__PYTHRAN__=3', '-DPYTHRAN_BLAS_NONE', '-DUSE_XSIMD', '-march=native']
foreach directory : headers.stdout().strip().split('\n')
  flags += '-I' + directory
endforeach
translated = custom_target(input: 'ripples/_waves.py', output: '_waves.cpp',
  command: [py, '-m', 'pythran.run', '-E', '@INPUT@', '-o', '@OUTPUT@'])
py.extension_module('_waves', translated, cpp_args: flags, install: true, subdir: 'ripples')
