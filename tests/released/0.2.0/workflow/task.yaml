doc: Stops at its second step until a file named mended exists.
steps:
- name: first
  run: echo first >>trace
- name: second
  run: test -e mended
