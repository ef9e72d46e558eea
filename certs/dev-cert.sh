#!/usr/bin/env bash
# Makes a CA and a serving certificate for development: ca.crt, tls.crt and tls.key in FOLDER.
# The CA's key is thrown away, so nothing else can ever be signed with it.
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: $0 FOLDER [DNS-NAME]..." >&2; exit 2; }
folder=$1
shift

names=DNS:localhost,IP:127.0.0.1,IP:::1
for name in "$@"; do names+=",DNS:$name"; done

umask 077
mkdir -p "$folder"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The system's configuration would add extensions of its own.
cat >"$scratch/openssl.cnf" <<EOF
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
subjectAltName = $names
EOF
request() { openssl req -config "$scratch/openssl.cnf" -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }

request -x509 -extensions ca -days 365 -subj "/CN=prunesafe development CA" -keyout "$scratch/ca.key" -out "$folder/ca.crt"
request -subj /CN=prunesafe -keyout "$folder/tls.key" -out "$scratch/tls.csr"
openssl x509 -req -in "$scratch/tls.csr" -CA "$folder/ca.crt" -CAkey "$scratch/ca.key" -set_serial 1 -days 365 \
  -extfile "$scratch/openssl.cnf" -extensions server -out "$folder/tls.crt"
echo "Wrote ca.crt, tls.crt and tls.key to $folder."
