"""From keys to addresses, against the BIPs' examples and against embit, libsecp256k1 and PyCryptodome."""

import hashlib

import duckdb
import pytest
from coincurve.ecdsa import cdata_to_der, deserialize_compact
from Crypto.Hash import RIPEMD160, keccak
from embit import base58, bech32, bip32, ec, script
from embit.networks import NETWORKS

from support import run_script
from test_curve import Draw, N, be, create_given, parse, parse_or_lift, recover, signed, times_g

KINDS = ["p2pkh", "p2sh-p2wpkh", "p2wpkh", "p2tr"]
XPUB = "xpub661MyMwAqRbcFtXgS5sYJABqqG9YLmC4Q1Rdap9gSE8NqtwybGhePY2gZ29ESFjqJoCu1Rupje8YtGqsefD265TMg7usUDFdp6W1EGMcet8"
MASTER = bip32.HDKey.from_seed(bytes(range(16)))


def column(con, call, rows, compute=None, **types):
    """The result of `call` for each row."""
    create_given(con, rows, **types)
    sql = f"SELECT {call} FROM given"
    return [result for (result,) in (compute(sql) if compute else con.execute(sql).fetchall())]


def expected(oracle, rows):
    """The oracle raises ValueError for a malformed row."""

    def answer(row):
        try:
            return None if None in row else oracle(*row)
        except ValueError:
            return None

    answers = [answer(row) for row in rows]
    assert len(rows) // 2 < sum(map(bool, answers)) < len(rows), "the rows must be a mix of good and bad"
    return answers


def keccak256(data):
    return keccak.new(digest_bits=256, data=data).digest()


def hash160(data):
    return RIPEMD160.new(hashlib.sha256(data).digest()).digest()


def ethereum_address(key):
    digits = keccak256(key.format(compressed=False)[1:])[12:].hex()
    checksum = keccak256(digits.encode()).hex()
    return "0x" + "".join(digit.upper() if checksum[i] >= "8" else digit for i, digit in enumerate(digits))


@pytest.mark.parametrize("oracle", [keccak256, hash160])
def test_hashes(con, oracle):
    draw = Draw(1)
    rows = [[draw.randbytes(length)] for length in [*range(140), 271, 272, 273, 5000]] + [[None]]
    for argument in ("a", "'0x' || hex(a)"):
        assert column(con, f"{oracle.__name__}({argument})", rows, a="BLOB") == expected(oracle, rows)


def test_ethereum_address(backend):
    rows = [*Draw(2).rows(lambda draw: [draw.point()], 401), [times_g(1).format()[1:]]]
    got = column(backend.con, "ethereum_address(a)", rows, backend.compute, a="BLOB")
    assert got == expected(lambda point: ethereum_address(parse(point)), rows)


@pytest.mark.parametrize(
    "key",
    [
        "secp256k1_ecdsa_recover(a, b)",
        # These have the rows of a recovery, and not its keys: they are negated, or another row's.
        "if(secp256k1_ecdsa_recover(a, b) IS NULL, NULL, negated)",
        "if(secp256k1_ecdsa_recover(a, b) IS NULL, NULL, other)",
    ],
)
def test_the_address_of_a_key_does_not_depend_on_the_recovery_before_it(backend, key):
    draw = Draw(3)
    rows = [[digest, signature] for _, digest, signature in (signed(draw) for _ in range(100))]
    keys = [recover(*row) for row in rows]
    negated, others = [signer.multiply(be(N - 1)) for signer in keys], keys[1:] + keys[:1]
    rows = [[*row, a.format(), b.format()] for row, a, b in zip(rows, negated, others, strict=True)]
    types = dict.fromkeys(["a", "b", "negated", "other"], "BLOB")
    wanted = negated if "negated" in key else others if "other" in key else keys
    assert column(backend.con, f"ethereum_address({key})", rows, **types) == list(map(ethereum_address, wanted))


def test_bitcoin_script_of_a_key(backend):
    def oracle(point, kind):
        key = (parse_or_lift if kind == "p2tr" else parse)(point)
        key = ec.PublicKey.parse(key.format(compressed=not (kind == "p2pkh" and len(point) == 65)))
        nested = lambda key: script.p2sh(script.p2wpkh(key))  # noqa: E731
        return dict(zip(KINDS, [script.p2pkh, nested, script.p2wpkh, script.p2tr], strict=True))[kind](key).data

    draw = Draw(4)
    rows = [[draw.spoil(draw.choice([draw.point(), draw.point_or_x()])), draw.choice(KINDS)] for _ in range(400)]
    rows.append([times_g(1).format(), None])
    got = column(backend.con, "bitcoin_script(a, b)", rows, backend.compute, a="BLOB", b="TEXT")
    assert got == expected(oracle, rows)


@pytest.mark.parametrize(
    ("name", "network"),
    [("mainnet", "main"), ("testnet", "test"), ("signet", "signet"), ("regtest", "regtest"), (" Testnet4", "test")],
)
def test_scripts_and_addresses_lead_to_each_other(con, name, network):
    draw, prefixes, cases = Draw(5), NETWORKS[network], []
    for digest in [bytes(20), b"\xff" * 20, *(draw.randbytes(20) for _ in range(20))]:
        cases.append((b"\x76\xa9\x14" + digest + b"\x88\xac", base58.encode_check(prefixes["p2pkh"] + digest)))
        cases.append((b"\xa9\x14" + digest + b"\x87", base58.encode_check(prefixes["p2sh"] + digest)))
    for version in range(17):
        for program in map(draw.randbytes, (1, 2, 20, 21, 32, 40, 41)):
            address = bech32.encode(prefixes["bech32"], version, program)
            cases.append((bytes([version and 0x50 + version, len(program)]) + program, address))
    cases += [(spoiled, None) for data, _ in cases[:2] + cases[-3:-1] for spoiled in (data[:-1], data + b"\0")]
    cases += [(data, None) for data in (b"", b"\x6a\x02hi", b"\x21" + times_g(1).format() + b"\xac")]
    got = column(con, f"(bitcoin_address(a, '{name}'), bitcoin_script(b))", cases, a="BLOB", b="TEXT")
    assert got == [(address, address and data) for data, address in cases]


@pytest.mark.parametrize(
    ("xpub", "kind", "network", "addresses"),
    [
        (
            "upub5EFU65HtV5TeiSHmZZm7FUffBGy8UKeqp7vw43jYbvZPpoVsgU93oac7Wk3u6moKegAEWtGNF8DehrnHtv21XXEMYRUocHqguyjknFHYfgY",
            "p2sh-p2wpkh",
            "testnet",
            {"0/0": "2Mww8dCYPUpKHofjgcXcBCEGmniw9CoaiD2"},
        ),
        (
            "zpub6rFR7y4Q2AijBEqTUquhVz398htDFrtymD9xYYfG1m4wAcvPhXNfE3EfH1r1ADqtfSdVCToUG868RvUUkgDKf31mGDtKsAYz2oz2AGutZYs",
            "p2wpkh",
            "mainnet",
            {
                "0/0": "bc1qcr8te4kr609gcawutmrza0j4xv80jy8z306fyu",
                "0/1": "bc1qnjg0jd8228aq7egyzacy8cys3knf9xvrerkf9g",
                "1/0": "bc1q8c6fshw2dlwun7ekn9qwf37cu2rn755upcp6el",
            },
        ),
        (
            "xpub6BgBgsespWvERF3LHQu6CnqdvfEvtMcQjYrcRzx53QJjSxarj2afYWcLteoGVky7D3UKDP9QyrLprQ3VCECoY49yfdDEHGCtMMj92pReUsQ",
            "p2tr",
            "mainnet",
            {
                "0/0": "bc1p5cyxnuxmeuwuvkwfem96lqzszd02n6xdcjrs20cac6yqjjwudpxqkedrcr",
                "0/1": "bc1p4qhjn9zdvkux4e44uhx8tc55attvtyu358kutcqkudyccelu0was9fqzwh",
                "1/0": "bc1p3qkhfews2uk44qtvauqyr2ttdsw7svhkl9nkm9s9c3x4ax5h60wqwruhk7",
            },
        ),
    ],
    ids=["BIP-49", "BIP-84", "BIP-86"],
)
def test_the_accounts_of_the_bips(backend, xpub, kind, network, addresses):
    sql = "SELECT bitcoin_address(bitcoin_script(secp256k1_bip32_derive(?, unnest(?)), ?), ?)"
    assert backend.compute(sql, [xpub, list(addresses), kind, network]) == [(text,) for text in addresses.values()]


def test_the_valid_addresses_of_bip173_and_bip350(con):
    addresses = """
        BC1QW508D6QEJXTDG4Y5R3ZARVARY0C5XW7KV8F3T4
        tb1qrp33g0q5c5txsp9arysrx4k6zdkfs4nce4xj0gdcccefvpysxf3q0sl5k7
        bc1pw508d6qejxtdg4y5r3zarvary0c5xw7kw508d6qejxtdg4y5r3zarvary0c5xw7kt5nd6y
        BC1SW50QGDZ25J
        bc1zw508d6qejxtdg4y5r3zarvaryvaxxpcs
        tb1qqqqqp399et2xygdj5xreqhjjvcmzhxw4aywxecjdzew6hylgvsesrxh6hy
        tb1pqqqqp399et2xygdj5xreqhjjvcmzhxw4aywxecjdzew6hylgvsesf3hn0c
        bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0
    """
    for address in addresses.split():
        prefix = address[:2].lower()
        version, program = bech32.decode(prefix, address)
        data = bytes([version and 0x50 + version, len(program), *program])
        network = "mainnet" if prefix == "bc" else "testnet"
        got = con.execute("SELECT bitcoin_script(?), bitcoin_address(?, ?)", [address, data, network]).fetchone()
        assert got == (data, address.lower())


def test_the_invalid_addresses_of_bip173_and_bip350(con):
    """The last three were valid in BIP-173, until BIP-350 gave their versions another checksum."""
    addresses = """
        tc1qw508d6qejxtdg4y5r3zarvary0c5xw7kg3g4ty
        bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t5
        BC13W508D6QEJXTDG4Y5R3ZARVARY0C5XW7KN40WF2
        bc1rw5uspcuh
        bc10w508d6qejxtdg4y5r3zarvary0c5xw7kw508d6qejxtdg4y5r3zarvary0c5xw7kw5rljs90
        BC1QR508D6QEJXTDG4Y5R3ZARVARYV98GJ9P
        tb1qrp33g0q5c5txsp9arysrx4k6zdkfs4nce4xj0gdcccefvpysxf3q0sL5k7
        bc1zw508d6qejxtdg4y5r3zarvaryvqyzf3du
        tb1qrp33g0q5c5txsp9arysrx4k6zdkfs4nce4xj0gdcccefvpysxf3pjxtptv
        bc1gmk9yu
        tc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vq5zuyut
        bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqh2y7hd
        tb1z0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqglt7rf
        BC1S0XLXVLHEMJA6C4DQV22UAPCTQUPFHLXM9H8Z3K2E72Q4K9HCZ7VQ54WELL
        bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kemeawh
        tb1q0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vq24jc47
        bc1p38j9r5y49hruaue7wxjce0updqjuyyx0kh56v8s25huc6995vvpql3jow4
        BC130XLXVLHEMJA6C4DQV22UAPCTQUPFHLXM9H8Z3K2E72Q4K9HCZ7VQ7ZWS8R
        bc1pw5dgrnzv
        bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7v8n0nx0muaewav253zgeav
        tb1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vq47Zagq
        bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7v07qwwzcrf
        tb1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vpggkg4j
        bc1pw508d6qejxtdg4y5r3zarvary0c5xw7kw508d6qejxtdg4y5r3zarvary0c5xw7k7grplx
        BC1SW50QA3JX3S
        bc1zw508d6qejxtdg4y5r3zarvaryvg6kdaj
    """
    assert set(column(con, "bitcoin_script(a)", [[text] for text in addresses.split()], a="TEXT")) == {None}


def test_the_vectors_of_bip32(backend):
    """Each stretch of a vector's chain that has no hardened step: the parent, the path and the child."""
    chains = """
        xpub68Gmy5EdvgibQVfPdqkBBCHxA5htiqg55crXYuXoQRKfDBFA1WEjWgP6LHhwBZeNK1VTsfTFUHCdrfp1bgwQ9xv5ski8PX9rL2dZXvgGDnw
        1
        xpub6ASuArnXKPbfEwhqN6e3mwBcDTgzisQN1wXN9BJcM47sSikHjJf3UFHKkNAWbWMiGj7Wf5uMash7SyYq527Hqck2AxYysAA7xmALppuCkwQ
        xpub6D4BDPcP2GT577Vvch3R8wDkScZWzQzMMUm3PWbmWvVJrZwQY4VUNgqFJPMM3No2dFDFGTsxxpG5uJh7n7epu4trkrX7x7DogT5Uv6fcLW5
        2
        xpub6FHa3pjLCk84BayeJxFW2SP4XRrFd1JYnxeLeU8EqN3vDfZmbqBqaGJAyiLjTAwm6ZLRQUMv1ZACTj37sR62cfN7fe5JnJ7dh8zL4fiyLHV
        xpub6D4BDPcP2GT577Vvch3R8wDkScZWzQzMMUm3PWbmWvVJrZwQY4VUNgqFJPMM3No2dFDFGTsxxpG5uJh7n7epu4trkrX7x7DogT5Uv6fcLW5
        2/1000000000
        xpub6H1LXWLaKsWFhvm6RVpEL9P4KfRZSW7abD2ttkWP3SSQvnyA8FSVqNTEcYFgJS2UaFcxupHiYkro49S8yGasTvXEYBVPamhGW6cFJodrTHy
        xpub661MyMwAqRbcFW31YEwpkMuc5THy2PSt5bDMsktWQcFF8syAmRUapSCGu8ED9W6oDMSgv6Zz8idoc4a6mr8BDzTJY47LJhkJ8UB7WEGuduB
        0
        xpub69H7F5d8KSRgmmdJg2KhpAK8SR3DjMwAdkxj3ZuxV27CprR9LgpeyGmXUbC6wb7ERfvrnKZjXoUmmDznezpbZb7ap6r1D3tgFxHmwMkQTPH
        xpub6ASAVgeehLbnwdqV6UKMHVzgqAG8Gr6riv3Fxxpj8ksbH9ebxaEyBLZ85ySDhKiLDBrQSARLq1uNRts8RuJiHjaDMBU4Zn9h8LZNnBC5y4a
        1
        xpub6DF8uhdarytz3FWdA8TvFSvvAh8dP3283MY7p2V4SeE2wyWmG5mg5EwVvmdMVCQcoNJxGoWaU9DCWh89LojfZ537wTfunKau47EL2dhHKon
        xpub6ERApfZwUNrhLCkDtcHTcxd75RbzS1ed54G1LkBUHQVHQKqhMkhgbmJbZRkrgZw4koxb5JaHWkY4ALHY2grBGRjaDMzQLcgJvLJuZZvRcEL
        2
        xpub6FnCn6nSzZAw5Tw7cgR9bi15UV96gLZhjDstkXXxvCLsUXBGXPdSnLFbdpq8p9HmGsApME5hQTZ3emM2rnY5agb9rXpVGyy3bdW6EEgAtqt
        xpub661MyMwAqRbcEZVB4dScxMAdx6d4nFc9nvyvH3v4gJL378CSRZiYmhRoP7mBy6gSPSCYk6SzXPTf3ND1cZAceL7SfJ1Z3GC8vBgp2epUt13
        m
        xpub661MyMwAqRbcEZVB4dScxMAdx6d4nFc9nvyvH3v4gJL378CSRZiYmhRoP7mBy6gSPSCYk6SzXPTf3ND1cZAceL7SfJ1Z3GC8vBgp2epUt13
        xpub69AUMk3qDBi3uW1sXgjCmVjJ2G6WQoYSnNHyzkmdCHEhSZ4tBok37xfFEqHd2AddP56Tqp4o56AePAgCjYdvpW2PU2jbUPFKsav5ut6Ch1m
        m
        xpub69AUMk3qDBi3uW1sXgjCmVjJ2G6WQoYSnNHyzkmdCHEhSZ4tBok37xfFEqHd2AddP56Tqp4o56AePAgCjYdvpW2PU2jbUPFKsav5ut6Ch1m
    """
    words = chains.split()
    rows = list(zip(words[::3], words[1::3], strict=True))
    got = column(backend.con, "secp256k1_bip32_derive(a, b)", rows, backend.compute, a="TEXT", b="TEXT")
    assert got == [base58.decode_check(child)[45:] for child in words[2::3]]


def test_the_invalid_keys_of_bip32(con):
    public = """
        xpub661MyMwAqRbcEYS8w7XLSVeEsBXy79zSzH1J8vCdxAZningWLdN3zgtU6Txnt3siSujt9RCVYsx4qHZGc62TG4McvMGcAUjeuwZdduYEvFn
        xpub661MyMwAqRbcEYS8w7XLSVeEsBXy79zSzH1J8vCdxAZningWLdN3zgtU6N8ZMMXctdiCjxTNq964yKkwrkBJJwpzZS4HS2fxvyYUA4q2Xe4
        xpub661no6RGEX3uJkY4bNnPcw4URcQTrSibUZ4NqJEw5eBkv7ovTwgiT91XX27VbEXGENhYRCf7hyEbWrR3FewATdCEebj6znwMfQkhRYHRLpJ
        xpub661MyMwAuDcm6CRQ5N4qiHKrJ39Xe1R1NyfouMKTTWcguwVcfrZJaNvhpebzGerh7gucBvzEQWRugZDuDXjNDRmXzSZe4c7mnTK97pTvGS8
        DMwo58pR1QLEFihHiXPVykYB6fJmsTeHvyTp7hRThAtCX8CvYzgPcn8XnmdfHPmHJiEDXkTiJTVV9rHEBUem2mwVbbNfvT2MTcAqj3nesx8uBf9
        xpub661MyMwAqRbcEYS8w7XLSVeEsBXy79zSzH1J8vCdxAZningWLdN3zgtU6Q5JXayek4PRsn35jii4veMimro1xefsM58PgBMrvdYre8QyULY
    """
    secret = """
        xpub661MyMwAqRbcEYS8w7XLSVeEsBXy79zSzH1J8vCdxAZningWLdN3zgtU6LBpB85b3D2yc8sfvZU521AAwdZafEz7mnzBBsz4wKY5fTtTQBm
        xprv9s21ZrQH143K24Mfq5zL5MhWK9hUhhGbd45hLXo2Pq2oqzMMo63oStZzFGTQQD3dC4H2D5GBj7vWvSQaaBv5cxi9gafk7NF3pnBju6dwKvH
        xprv9s21ZrQH143K24Mfq5zL5MhWK9hUhhGbd45hLXo2Pq2oqzMMo63oStZzFGpWnsj83BHtEy5Zt8CcDr1UiRXuWCmTQLxEK9vbz5gPstX92JQ
        xprv9s21ZrQH143K24Mfq5zL5MhWK9hUhhGbd45hLXo2Pq2oqzMMo63oStZzFAzHGBP2UuGCqWLTAPLcMtD9y5gkZ6Eq3Rjuahrv17fEQ3Qen6J
        xprv9s2SPatNQ9Vc6GTbVMFPFo7jsaZySyzk7L8n2uqKXJen3KUmvQNTuLh3fhZMBoG3G4ZW1N2kZuHEPY53qmbZzCHshoQnNf4GvELZfqTUrcv
        xprv9s21ZrQH4r4TsiLvyLXqM9P7k1K3EYhA1kkD6xuquB5i39AU8KF42acDyL3qsDbU9NmZn6MsGSUYZEsuoePmjzsB3eFKSUEh3Gu1N3cqVUN
        DMwo58pR1QLEFihHiXPVykYB6fJmsTeHvyTp7hRThAtCX8CvYzgPcn8XnmdfHGMQzT7ayAmfo4z3gY5KfbrZWZ6St24UVf2Qgo6oujFktLHdHY4
        xprv9s21ZrQH143K24Mfq5zL5MhWK9hUhhGbd45hLXo2Pq2oqzMMo63oStZzF93Y5wvzdUayhgkkFoicQZcP3y52uPPxFnfoLZB21Teqt1VvEHx
        xprv9s21ZrQH143K24Mfq5zL5MhWK9hUhhGbd45hLXo2Pq2oqzMMo63oStZzFAzHGBP2UuGCqWLTAPLcMtD5SDKr24z3aiUvKr9bJpdrcLg1y3G
        xprv9s21ZrQH143K3QTDL4LXw2F7HEK3wJUD2nW2nRk4stbPy6cq3jPPqjiChkVvvNKmPGJxWUtg6LnF5kejMRNNU3TGtRBeJgk33yuGBxrMPHL
    """
    for path in ("m", "0"):
        assert {derive(con, key, path) for key in public.split()} == {None}
    for key in secret.split():
        with pytest.raises(duckdb.InvalidInputException, match="holds a secret key"):
            derive(con, key, "0")


def derive(con, xpub, path):
    return con.execute("SELECT secp256k1_bip32_derive(?, ?)", [xpub, path]).fetchone()[0]


@pytest.mark.parametrize("kind", ["TEXT", "BIGINT[]"])
def test_derive_with_many_xpubs_and_depths_in_one_vector(backend, kind):
    draw = Draw(6)
    accounts = [MASTER.derive(f"m/{account}h").to_public() for account in range(5)]
    index = lambda: draw.choice([0, 1, 2**31 - 1, draw.getrandbits(31)])  # noqa: E731
    cases = [(draw.choice(accounts), [index() for _ in range(draw.randrange(5))]) for _ in range(200)]
    rows = [[key.to_base58(), "/".join(map(str, path)) if kind == "TEXT" else path] for key, path in cases]
    wanted = [key.derive(path).sec() for key, path in cases]
    for at in range(0, 200, 10):
        rows[at], wanted[at] = draw.choice([[None, rows[at][1]], [rows[at][0], None], [XPUB[:-1], rows[at][1]]]), None
    assert column(backend.con, "secp256k1_bip32_derive(a, b)", rows, backend.compute, a="TEXT", b=kind) == wanted


def test_derive_takes_every_public_prefix_and_an_origin(con):
    versions = "0488b21e 049d7cb2 04b24746 0295b43f 02aa7ed3 043587cf 044a5262 045f1cf6 024289ef 02575483 019da462"
    keys = [base58.encode_check(bytes.fromhex(version) + base58.decode_check(XPUB)[4:]) for version in versions.split()]
    assert " ".join(key[:4] for key in keys) == "xpub ypub zpub Ypub Zpub tpub upub vpub Upub Vpub Ltub"
    keys += [f" {XPUB}\n", f"[73c5da0a/84h/0'/0h]{XPUB}"]
    assert {derive(con, key, "0/5") for key in keys} == {MASTER.derive("m/0/5").to_public().sec()}


def test_a_shared_parent_is_derived_once_and_its_children_are_not_checked_again(backend):
    work = "SELECT coalesce(sum(rows_processed), 0) FROM gpu_info(wait := false)"
    (before,) = backend.con.execute(work).fetchone()
    call = "bitcoin_script(secp256k1_bip32_derive(?, [7, i % 2, i]), 'p2wpkh')"
    assert backend.compute(f"SELECT count(DISTINCT {call}) FROM range(500) t(i)", [XPUB]) == [(500,)]
    assert backend.con.execute(work).fetchone()[0] - before == (1 + 1 + 2 + 500 if backend.name == "gpu" else 0)


def test_paths(con):
    child = MASTER.derive("m/0/5").to_public().sec()
    assert {derive(con, XPUB, path) for path in ["0/5", "m/0/5", "M/0/5", "/0/5", " 0/05 ", [0, 5]]} == {child}
    assert {derive(con, XPUB, path) for path in ["", "m", []]} == {MASTER.to_public().sec()}
    malformed = ["0/", "0//5", "0/*", "-1", "+1", "0/m", "h", "1.5", "4294967296", [-1], [2**32], [0, None], None]
    assert {derive(con, XPUB, path) for path in malformed} == {None}
    assert derive(con, XPUB, [1] * 255) == MASTER.derive([1] * 255).to_public().sec()
    for path in ["0'", "0/5h", "m/84H/0", "2147483648", [0, 2**31], [2**32 - 1]]:
        with pytest.raises(duckdb.InvalidInputException, match="hardened step"):
            derive(con, XPUB, path)
    for path in [[1] * 256, "1/" * 1_000_000]:
        with pytest.raises(duckdb.InvalidInputException, match="more than 255 steps"):
            derive(con, XPUB, path)


def test_no_error_echoes_a_secret_key(duckdb_version):
    xprv, zprv = MASTER.to_base58(), MASTER.to_base58(NETWORKS["main"]["zprv"])
    secrets = [xprv, zprv, xprv[:-1], f"[00000000/1h]{xprv}", f"wpkh({xprv}/0/*)", MASTER.key.wif()]
    calls = [f"secp256k1_bip32_derive('{secret}', '0/5')" for secret in secrets]
    calls += [f"bitcoin_script('00', '{xprv}')", f"bitcoin_address('00', '{xprv}')"]
    script = f"""
        con, errors = connect(), []
        for call in {calls!r}:
            try:
                con.execute(f"SELECT {{call}}").fetchall()
            except Exception as error:
                errors.append(str(error))
        report(errors)
    """
    done = run_script(script, {"UFSECP_LOG": "debug", "UFSECP_DEVICES": "none"}, duckdb_version)
    assert ["holds a secret key" in error for error in done.value] == [True] * len(secrets) + [False] * 2
    pieces = {secret[at : at + 8] for secret in (xprv, zprv, secrets[-1]) for at in range(len(secret) - 8)}
    assert not [piece for piece in pieces if piece in done.stdout + done.stderr]


def test_ecdsa_parse(con):
    draw, cases = Draw(7), []
    # The short numbers give DER of 64 and 65 bytes, which are also the lengths of r and s.
    pairs = [(draw.scalar(), draw.scalar()) for _ in range(50)] + [(2**230, 2**bits) for bits in (222, 230, 238)]
    for r, s in ((be(r), be(s)) for r, s in pairs):
        der = cdata_to_der(deserialize_compact(r + s))
        unsigned = b"\x30\x44\x02\x20" + r + b"\x02\x81\x20" + s
        cases += [(form, {"r": r, "s": s}) for form in (r + s, r + s + b"\x25", der, der + b"\1", unsigned + b"junk")]
    assert {64, 65} < {len(form) for form, _ in cases[-15:] if form[0] == 0x30}
    # This r reads as lax DER, with a wrong length of the whole.
    r = b"\x30\x07\x02\x01\x05\x02\x01\x06".ljust(32, b"\1")
    cases.append((r + be(9), {"r": r, "s": be(9)}))
    cases += [(bad, None) for bad in (None, b"", be(1), be(0) + be(1), be(1) + be(N), be(1) * 2 + b"ab", der[:-9])]
    forms, parts = zip(*cases, strict=True)
    assert column(con, "secp256k1_ecdsa_parse(a)", [[form] for form in forms], a="BLOB") == list(parts)


@pytest.mark.every_release
def test_load_succeeds_when_a_name_is_taken(duckdb_version):
    """A function that the host registers is in the same catalog as another extension's."""
    script = """
        import duckdb, support, sys, types
        # create_function asks for NumPy's version, and uses no more of it.
        numpy = types.ModuleType("numpy")
        sys.modules.update(dict.fromkeys(["numpy", "numpy._core", "numpy._core.multiarray"], numpy))
        numpy.__version__, numpy._core, numpy.multiarray = "2.0.0", numpy, numpy
        con = duckdb.connect(config={"allow_unsigned_extensions": True})
        con.create_function("keccak256", lambda text: "theirs", ["VARCHAR"], "VARCHAR")
        con.load_extension(str(support.EXTENSION))
        report(con.execute("SELECT typeof(keccak256('a'::TEXT)), hash160(''), ufsecp_backend() > ''").fetchone())
    """
    assert run_script(script, {"UFSECP_DEVICES": "none"}, duckdb_version).value == ["VARCHAR", hash160(b"").hex(), True]
