//! The hashes that addresses are made of.

use keccak::{Backend, BackendClosure, Keccak, ParState1600};
use ripemd::Ripemd160;
use sha2::Sha256;
use sha3::Keccak256;

pub fn hash160(bytes: &[u8]) -> [u8; 20] {
    use sha2::Digest;
    Ripemd160::digest(Sha256::digest(bytes)).into()
}

pub fn keccak256(bytes: &[u8]) -> [u8; 32] {
    use sha3::Digest;
    Keccak256::digest(bytes).into()
}

/// The 64-bit words in a block of Keccak-256.
const BLOCK_WORDS: usize = 17;

/// [`keccak256`] of each message. `sha3` hashes one message at a time, which would make the two hashes of an Ethereum
/// address take as long as a GPU's recovery of its key. The permutation under it can do four at once.
pub fn keccak256_each<const N: usize>(messages: &[[u8; N]]) -> Vec<[u8; 32]> {
    const { assert!(N.is_multiple_of(8) && N / 8 < BLOCK_WORDS, "a message is whole words, and pads to one block") };
    let mut digests = vec![[0; 32]; messages.len()];
    Keccak::new().with_backend(OneBlockEach { messages, digests: &mut digests });
    digests
}

struct OneBlockEach<'a, const N: usize> {
    messages: &'a [[u8; N]],
    digests: &'a mut [[u8; 32]],
}

impl<const N: usize> BackendClosure for OneBlockEach<'_, N> {
    fn call_once<B: Backend>(self) {
        let (permute, mut states) = (B::get_par_f1600(), ParState1600::<B>::default());
        for (messages, digests) in self.messages.chunks(states.len()).zip(self.digests.chunks_mut(states.len())) {
            for (state, message) in states.iter_mut().zip(messages) {
                *state = [0; 25];
                state
                    .iter_mut()
                    .zip(message.as_chunks().0)
                    .for_each(|(word, bytes)| *word = u64::from_le_bytes(*bytes));
                // The padding is a 1 after the message, and a 1 in the block's last bit.
                state[N / 8] = 1;
                state[BLOCK_WORDS - 1] |= 1 << 63;
            }
            permute(&mut states);
            for (digest, state) in digests.iter_mut().zip(&states) {
                digest.as_chunks_mut().0.iter_mut().zip(state).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
            }
        }
    }
}
