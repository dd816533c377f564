#!/bin/sh
# Unpacks a Dalli that speaks the meta protocol into the folder $1, unless Ruby already finds one.
# Debian 12's is too old, so this takes Debian 13's from the system's own mirror. It installs
# nothing, and leaves apt's sources and lists as they are.
set -eu
target=$1
ruby -I "$target" -rdalli -e 'Dalli::Protocol::Meta' 2>/dev/null && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial parts
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') || {
  echo 'These tests need Dalli 3.2 or later: run "gem install dalli".' >&2
  exit 1
}
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
set -- -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts" \
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work"
apt-get "$@" update
apt-get "$@" download ruby-dalli/trixie
dpkg-deb --extract ruby-dalli_*.deb package
mkdir -p "$target"
cp -R package/usr/share/rubygems-integration/all/gems/dalli-*/lib/. "$target"
