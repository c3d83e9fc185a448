package ufsecp;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Random;
import org.bouncycastle.crypto.digests.SHA256Digest;
import org.bouncycastle.crypto.ec.CustomNamedCurves;
import org.bouncycastle.math.ec.ECPoint;
import org.bouncycastle.util.Arrays;
import org.bouncycastle.util.BigIntegers;

/** A seeded wallet whose payments Bouncy Castle computes. */
record Wallet(BigInteger scan, ECPoint spend) {
    private static final ECPoint G = CustomNamedCurves.getByName("secp256k1").getG();

    Wallet(int seed) {
        this(scalar(-seed - 1), point(seed + (1L << 40)));
    }

    private static BigInteger scalar(long seed) {
        return new BigInteger(255, new Random(seed));
    }

    static ECPoint point(long seed) {
        return G.multiply(scalar(seed));
    }

    static byte[] raw(ECPoint point) {
        ECPoint affine = point.normalize();
        return Arrays.concatenate(
                Arrays.reverse(affine.getXCoord().getEncoded()), Arrays.reverse(affine.getYCoord().getEncoded()));
    }

    /** Little-endian, as the scan takes it. */
    byte[] scanKey() {
        return Arrays.reverse(BigIntegers.asUnsignedByteArray(32, scan));
    }

    ECPoint label(int m) {
        return hashTimesG("BIP0352/Label", BigIntegers.asUnsignedByteArray(32, scan), m);
    }

    /** The prefix of the output that a transaction with this tweak pays. A negative label means none. */
    long prefix(ECPoint tweak, int label) {
        ECPoint output = spend.add(hashTimesG("BIP0352/SharedSecret", tweak.multiply(scan).getEncoded(true), 0));
        return ByteBuffer.wrap((label < 0 ? output : output.add(label(label))).getEncoded(true)).getLong(1);
    }

    private static ECPoint hashTimesG(String tag, byte[] data, int counter) {
        byte[] tagHash = sha256(tag.getBytes(StandardCharsets.UTF_8));
        byte[] suffix = ByteBuffer.allocate(4).putInt(counter).array();
        return G.multiply(new BigInteger(1, sha256(Arrays.concatenate(tagHash, tagHash, data, suffix))));
    }

    private static byte[] sha256(byte[] data) {
        SHA256Digest digest = new SHA256Digest();
        digest.update(data, 0, data.length);
        byte[] hash = new byte[32];
        digest.doFinal(hash, 0);
        return hash;
    }
}
