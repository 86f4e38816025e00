//! The primitives under `cryptoFramework`. Each function returns `undefined` if its algorithm rejects the input.

use std::cell::RefCell;
use std::rc::Rc;

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::cipher::{
    self, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, StreamingDecryptingKey,
    StreamingEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::{digest, hmac};
use md5::{Digest, Md5};
use rquickjs::function::Func;
use rquickjs::{Ctx, Object, Result, TypedArray};

use crate::values::{Bytes, as_slice};

const BLOCK_BYTES: usize = 16;

/// A computation that takes its input in parts.
enum Stream {
    Md5(Md5),
    Digest(digest::Context),
    Hmac(Box<hmac::Context>),
    Encryption(StreamingEncryptingKey),
    Decryption(StreamingDecryptingKey),
}

/// Returns the `Crypto` of `kits/system.ts`.
pub fn create_crypto<'js>(ctx: Ctx<'js>) -> Result<Object<'js>> {
    let create_hash = |ctx: Ctx<'js>, name: String, key: Option<Bytes<'js>>| {
        Stream::for_hash(&name, key.as_ref().map(as_slice)).map(|stream| stream.into_object(ctx)).transpose()
    };
    let create_cipher =
        |ctx: Ctx<'js>, mode: String, key: Bytes<'js>, iv: Bytes<'js>, is_encrypting: bool| {
            let stream = Stream::for_cipher(&mode, as_slice(&key), as_slice(&iv), is_encrypting);
            stream.map(|stream| stream.into_object(ctx)).transpose()
        };
    let transform =
        |ctx: Ctx<'js>, key: Bytes<'js>, iv: Bytes<'js>, data: Bytes<'js>, is_encrypting: bool| {
            to_bytes(ctx, transform_blocks(as_slice(&key), as_slice(&iv), as_slice(&data), is_encrypting))
        };
    let compute_tag = |ctx: Ctx<'js>,
                       key: Bytes<'js>,
                       iv: Bytes<'js>,
                       aad: Bytes<'js>,
                       plaintext: Bytes<'js>| {
        to_bytes(ctx, compute_gcm_tag(as_slice(&key), as_slice(&iv), as_slice(&aad), as_slice(&plaintext)))
    };
    let are_equal = |left: Bytes, right: Bytes| {
        aws_lc_rs::constant_time::verify_slices_are_equal(as_slice(&left), as_slice(&right)).is_ok()
    };
    // The array is allocated by the script, so that the engine's memory limit bounds its length.
    let generate_random = |ctx: Ctx<'js>, template: Bytes<'js>| {
        let mut bytes = vec![0; template.len()];
        to_bytes(ctx, aws_lc_rs::rand::fill(&mut bytes).ok().map(|()| bytes))
    };
    let crypto = Object::new(ctx)?;
    crypto.set("createHash", Func::from(create_hash))?;
    crypto.set("createCipher", Func::from(create_cipher))?;
    crypto.set("transformBlocks", Func::from(transform))?;
    crypto.set("computeGcmTag", Func::from(compute_tag))?;
    crypto.set("areEqual", Func::from(are_equal))?;
    crypto.set("generateRandom", Func::from(generate_random))?;
    Ok(crypto)
}

fn to_bytes(ctx: Ctx<'_>, bytes: Option<Vec<u8>>) -> Result<Option<Bytes<'_>>> {
    bytes.map(|bytes| TypedArray::new_copy(ctx, bytes)).transpose()
}

impl Stream {
    /// With `key`, it computes an HMAC.
    fn for_hash(name: &str, key: Option<&[u8]>) -> Option<Stream> {
        let (digest_algorithm, hmac_algorithm) = match name {
            "MD5" if key.is_none() => return Some(Stream::Md5(Md5::new())),
            "SHA1" => (&digest::SHA1_FOR_LEGACY_USE_ONLY, Some(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY)),
            "SHA224" => (&digest::SHA224, Some(hmac::HMAC_SHA224)),
            "SHA256" => (&digest::SHA256, Some(hmac::HMAC_SHA256)),
            "SHA384" => (&digest::SHA384, Some(hmac::HMAC_SHA384)),
            "SHA512" => (&digest::SHA512, Some(hmac::HMAC_SHA512)),
            "SHA3-256" => (&digest::SHA3_256, None),
            "SHA3-384" => (&digest::SHA3_384, None),
            "SHA3-512" => (&digest::SHA3_512, None),
            _ => return None,
        };
        Some(match key {
            Some(key) => Stream::Hmac(hmac::Context::with_key(&hmac::Key::new(hmac_algorithm?, key)).into()),
            None => Stream::Digest(digest::Context::new(digest_algorithm)),
        })
    }

    /// ECB and CBC use PKCS #7 padding.
    fn for_cipher(mode: &str, key: &[u8], iv: &[u8], is_encrypting: bool) -> Option<Stream> {
        let (key, context) = (create_cipher_key(key)?, create_context(iv)?);
        if is_encrypting {
            let stream = match mode {
                "ECB" => StreamingEncryptingKey::ecb_pkcs7(key),
                "CBC" => StreamingEncryptingKey::less_safe_cbc_pkcs7(key, context),
                "CTR" => StreamingEncryptingKey::less_safe_ctr(key, context),
                "OFB" => StreamingEncryptingKey::less_safe_ofb(key, context),
                "CFB" | "CFB128" => StreamingEncryptingKey::less_safe_cfb128(key, context),
                "CFB8" => StreamingEncryptingKey::less_safe_cfb8(key, context),
                _ => return None,
            };
            return stream.ok().map(Stream::Encryption);
        }
        let context = DecryptionContext::from(context);
        let stream = match mode {
            "ECB" => StreamingDecryptingKey::ecb_pkcs7(key, context),
            "CBC" => StreamingDecryptingKey::cbc_pkcs7(key, context),
            "CTR" => StreamingDecryptingKey::ctr(key, context),
            "OFB" => StreamingDecryptingKey::ofb(key, context),
            "CFB" | "CFB128" => StreamingDecryptingKey::cfb128(key, context),
            "CFB8" => StreamingDecryptingKey::cfb8(key, context),
            _ => return None,
        };
        stream.ok().map(Stream::Decryption)
    }

    fn update(&mut self, input: &[u8]) -> Option<Vec<u8>> {
        let create_buffer = || vec![0; input.len() + 2 * BLOCK_BYTES];
        match self {
            Stream::Md5(hasher) => hasher.update(input),
            Stream::Digest(context) => context.update(input),
            Stream::Hmac(context) => context.update(input),
            Stream::Encryption(key) => {
                return Some(key.update(input, &mut create_buffer()).ok()?.written().into());
            }
            Stream::Decryption(key) => {
                return Some(key.update(input, &mut create_buffer()).ok()?.written().into());
            }
        }
        Some(Vec::new())
    }

    fn finish(self) -> Option<Vec<u8>> {
        let mut buffer = [0; 2 * BLOCK_BYTES];
        Some(match self {
            Stream::Md5(hasher) => hasher.finalize().to_vec(),
            Stream::Digest(context) => context.finish().as_ref().into(),
            Stream::Hmac(context) => context.sign().as_ref().into(),
            Stream::Encryption(key) => key.finish(&mut buffer).ok()?.1.written().into(),
            Stream::Decryption(key) => key.finish(&mut buffer).ok()?.written().into(),
        })
    }

    fn into_object<'js>(self, ctx: Ctx<'js>) -> Result<Object<'js>> {
        let slot = Rc::new(RefCell::new(Some(self)));
        let update = {
            let slot = slot.clone();
            move |ctx: Ctx<'js>, input: Bytes<'js>| {
                let output = slot.borrow_mut().as_mut().and_then(|stream| stream.update(as_slice(&input)));
                to_bytes(ctx, output)
            }
        };
        let finish = move |ctx: Ctx<'js>| to_bytes(ctx, slot.take().and_then(Stream::finish));
        let object = Object::new(ctx)?;
        object.set("update", Func::from(update))?;
        object.set("finish", Func::from(finish))?;
        Ok(object)
    }
}

fn create_cipher_key(key: &[u8]) -> Option<UnboundCipherKey> {
    let algorithm = match key.len() {
        16 => &cipher::AES_128,
        24 => &cipher::AES_192,
        _ => &cipher::AES_256,
    };
    UnboundCipherKey::new(algorithm, key).ok()
}

/// ECB has an empty `iv`.
fn create_context(iv: &[u8]) -> Option<EncryptionContext> {
    Some(if iv.is_empty() { EncryptionContext::None } else { EncryptionContext::Iv128(iv.try_into().ok()?) })
}

/// CBC without padding, or ECB if `iv` is empty.
fn transform_blocks(key: &[u8], iv: &[u8], data: &[u8], is_encrypting: bool) -> Option<Vec<u8>> {
    let (key, context, mut data) = (create_cipher_key(key)?, create_context(iv)?, data.to_vec());
    if is_encrypting {
        let key = if iv.is_empty() { EncryptingKey::ecb(key) } else { EncryptingKey::cbc(key) };
        key.ok()?.less_safe_encrypt(&mut data, context).ok()?;
    } else {
        let key = if iv.is_empty() { DecryptingKey::ecb(key) } else { DecryptingKey::cbc(key) };
        key.ok()?.decrypt(&mut data, context.into()).ok()?;
    }
    Some(data)
}

fn compute_gcm_tag(key: &[u8], iv: &[u8], aad: &[u8], plaintext: &[u8]) -> Option<Vec<u8>> {
    let algorithm = match key.len() {
        16 => &aead::AES_128_GCM,
        24 => &aead::AES_192_GCM,
        _ => &aead::AES_256_GCM,
    };
    let key = LessSafeKey::new(UnboundKey::new(algorithm, key).ok()?);
    let nonce = Nonce::try_assume_unique_for_key(iv).ok()?;
    let tag = key.seal_in_place_separate_tag(nonce, Aad::from(aad), &mut plaintext.to_vec()).ok()?;
    Some(tag.as_ref().into())
}
