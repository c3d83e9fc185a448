# A wallet, and Frigate's table with planted payments. The scalar functions make the data, on the CPU.

require ufsecp

statement ok
SELECT ufsecp_set('backend', 'cpu');
CREATE MACRO reversed(b) AS unhex(array_to_string(list_reverse(regexp_extract_all(hex(b), '..')), ''));
CREATE MACRO secret(name) AS unhex(sha256(name));
CREATE MACRO point(name) AS secp256k1_ec_pubkey_create(secret(name));
CREATE MACRO raw(p) AS secp256k1_ec_pubkey_serialize(p, 'raw');
CREATE MACRO prefix_of(p) AS hash_prefix_to_int(p, 1);
CREATE MACRO output_point(tweak) AS secp256k1_ec_pubkey_tweak_add(point('spend'), secp256k1_tagged_sha256(
    'BIP0352/SharedSecret', secp256k1_ec_pubkey_tweak_mul(tweak, secret('scan')) || unhex('00000000')));
SET VARIABLE scan_key = reversed(secret('scan'));
SET VARIABLE spend_key = raw(point('spend'));
SET VARIABLE labels = (SELECT list(raw(point('label ' || m)) ORDER BY m) FROM range(100) r(m));
CREATE MACRO scan_key() AS getvariable('scan_key');
CREATE MACRO spend_key() AS getvariable('spend_key');
CREATE MACRO labels(count) AS getvariable('labels')[:count];
CREATE TABLE tile AS
    SELECT i, raw(p) AS tweak_key, p AS compressed, secp256k1_ec_pubkey_serialize(p, 'uncompressed') AS uncompressed,
           output_point(p) AS output, prefix_of(output_point(p)) AS paid,
           prefix_of(secp256k1_ec_pubkey_combine([output_point(p), point('label ' || i)])) AS paid_to_label_i
    FROM (SELECT i, point('tweak ' || i) AS p FROM range(101) r(i));
CREATE VIEW last_scan AS FROM ufsecp_scans() ORDER BY id DESC LIMIT 1

# Heights 0, 512, 1024, 1536 and 2048 are paid.
statement ok
CREATE TABLE tweak AS
    SELECT unhex(printf('%064x', h)) AS txid, h::INTEGER AS height, tweak_key,
           [h, CASE WHEN h % 512 = 0 THEN paid ELSE -h END] AS outputs
    FROM range(2049) r(h) JOIN tile ON i = h % 101 ORDER BY h

statement ok
SELECT ufsecp_set('backend', '${BACKEND}')
