---
# The image that every job runs in. Build it with `tenure ee build` or `ansible-builder build`.
version: 3

images:
  base_image:
    name: debian:trixie-slim

dependencies:
  ansible_core:
    package_pip: ansible-core~=2.22.0
  ansible_runner:
    package_pip: ansible-runner==2.4.3
  python: requirements.txt
  system: bindep.txt
  # No `galaxy` key: the stage that it adds copies the whole context, so each change to the code
  # would download every collection again. prepend_builder installs requirements.yml instead.

options:
  package_manager_path: /usr/bin/apt-get
  skip_pip_install: true
  # The stock entrypoint adds an unknown uid to /etc/passwd, which a read-only container cannot
  # do. libnss-unknown (bindep.txt) names any uid without a write.
  relax_passwd_permissions: false
  container_init:
    package_pip: dumb-init==1.2.5
    entrypoint: '["dumb-init"]'
    cmd: '["bash"]'
  tags:
    - localhost/tenure-ee

additional_build_files:
  - src: requirements.yml
    dest: galaxy
  - src: runner/tenure
    dest: code/tenure
  - src: project
    dest: code/ansible_collections/tenure/pve

additional_build_steps:
  prepend_base:
    - >-
      RUN echo 'APT::Install-Recommends "false";' > /etc/apt/apt.conf.d/50no-recommends
      && apt-get update
      && DEBIAN_FRONTEND=noninteractive apt-get install -y ca-certificates python3 python3-pip
      && apt-get clean

  prepend_builder:
    - COPY _build/galaxy /build/galaxy
    - >-
      RUN cd /build/galaxy
      && if grep -q '^[^#]*git' requirements.yml; then apt-get update && apt-get install -y git; fi
      && mkdir -p /usr/share/ansible/collections /usr/share/ansible/roles
      && ANSIBLE_COLLECTIONS_PATH=/usr/share/ansible/collections
      ANSIBLE_ROLES_PATH=/usr/share/ansible/roles
      ansible-galaxy install -r requirements.yml
    # The package lists of a cached base layer can name versions that Debian has since removed.
    - RUN apt-get update

  prepend_final:
    - COPY --from=builder /usr/share/ansible /usr/share/ansible
    - RUN apt-get update

  append_final:
    # A job runs read-only, so Python would compile anything left out here on every start.
    # /opt/tenure is laid out like the wheel: Ansible finds the collection on Python's path.
    - >-
      RUN $PYCMD -m compileall -q
      $($PYCMD -c 'import sysconfig as s; print(s.get_path("stdlib"), s.get_path("purelib"))')
      && echo /opt/tenure > "$($PYCMD -c 'import site; print(site.getsitepackages()[0])')/tenure.pth"
      && touch /etc/tenure-image
    - >-
      RUN printf '#!/bin/sh\nexec %s -P -m tenure "$@"\n' "$PYCMD" > /usr/local/bin/tenure
      && chmod 755 /usr/local/bin/tenure
    # /tmp is the one home that every uid can write. Ansible and ssh look root's up in /etc/passwd.
    - RUN sed -i '/^root:/s|:/root:|:/tmp:|' /etc/passwd
    - ENV HOME=/tmp LANG=C.UTF-8
    # ansible-core imports a key type that cryptography warns about, at the top of each job's output.
    - ENV PYTHONWARNINGS="ignore:DSA is deprecated"
    # Only the steps from here on depend on tenure's code.
    - COPY _build/code /opt/tenure
    - >-
      RUN printf '%s\n' 'import tenure.startup; tenure.startup.tune_collector()'
      'import tenure.worker.standby; tenure.worker.standby.start_if_asked()'
      >> "$($PYCMD -c 'import site; print(site.getsitepackages()[0])')/tenure.pth"
      && $PYCMD -m compileall -q -f --invalidation-mode unchecked-hash /opt/tenure
      && chmod -R a+rX /opt/tenure
