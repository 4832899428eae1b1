# scripts/dist.sh runs nfpm in a folder that scripts/bundle.sh has filled.
name: stoker
arch: ${GOARCH}
version: ${VERSION}
section: database
maintainer: The Stoker project
description: Keeps a Redis cache in front of MySQL or PostgreSQL warm and fresh
homepage: https://github.com/cache-stoker/stoker
license: Apache-2.0
umask: 0o022

contents:
  - { src: stoker, dst: /usr/bin/stoker }
  - { src: stoker.service, dst: /usr/lib/systemd/system/stoker.service }
  - { src: stoker-prewarm@.service, dst: /usr/lib/systemd/system/stoker-prewarm@.service }

  - { dst: /etc/stoker, type: dir }
  - { src: config.hcl, dst: /etc/stoker/config.hcl, type: config|noreplace }
  - { src: stoker.env, dst: /etc/stoker/stoker.env, type: config|noreplace, file_info: { mode: 0o600 } }

  - { src: completions/stoker.bash, dst: /usr/share/bash-completion/completions/stoker }
  - { src: completions/stoker.fish, dst: /usr/share/fish/vendor_completions.d/stoker.fish }
  - { src: completions/stoker.zsh, dst: /usr/share/zsh/vendor-completions/_stoker, packager: deb }
  - { src: completions/stoker.zsh, dst: /usr/share/zsh/site-functions/_stoker, packager: rpm }

  - { dst: /usr/share/stoker, type: dir }
  - { src: alerts.yml, dst: /usr/share/stoker/alerts.yml }
  - { src: dashboard.json, dst: /usr/share/stoker/dashboard.json }

  - { dst: /usr/share/doc/stoker, type: dir }
  - { src: LICENSE, dst: /usr/share/doc/stoker/copyright, packager: deb }
  - { src: LICENSE, dst: /usr/share/doc/stoker/LICENSE, type: license, packager: rpm }
  - { src: LICENSE-dependencies, dst: /usr/share/doc/stoker/LICENSE-dependencies }

scripts:
  postinstall: ../packaging/postinstall.sh
  preremove: ../packaging/preremove.sh
  postremove: ../packaging/postremove.sh

# The unit reloads with /bin/kill.
overrides:
  deb:
    depends: [procps]
  rpm:
    depends: [/bin/kill]

rpm:
  buildhost: localhost
