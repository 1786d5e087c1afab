//! Tells from the name of a variable, a key or a flag whether its value is a secret.

/// A word that ends like this names a secret wherever it stands, as in `dbpassword` and
/// `GITHUB_TOKEN_WORK`.
const SECRET_ENDINGS: &str = "accesskey apikey authkey credential credentials mnemonic passphrase \
                              passwd password privatekey secret secretkey token";
/// These words name a secret unless they only begin a longer name, as in `AUTH_PROVIDER`.
const SECRET_WORDS: &str =
    "auth authorization bearer cookie creds jwt key pass pat pepper pin pw pwd salt";
/// With one of these, a `key` is no secret.
const HARMLESS_KEY_WORDS: &str = "cache config foreign gpg idempotency partition pub public \
                                  publishable sort";
/// After a word that names a secret, these words say that the value only describes the secret, as
/// in `api_key_env` and `SSH_AUTH_SOCK`.
const DESCRIPTIVE_WORDS: &str = "\
    account address age alg algorithm arn audience backend branch bucket cmd command commit count \
    database days db dir directory disabled domain email enabled endpoint env environment expiration \
    expires expiry file filename files format header helper home host hostname hours id ids image issuer \
    length level lifetime limit locale location max method min minutes mode model name namespace \
    path policy port prefix project provider queue realm region required rounds schema scheme scope \
    scopes seconds sha size sock socket source store strategy suffix table tag timeout title topic \
    ttl type uri url user username var version zone";

/// Whether a variable, key or flag of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    // The shell's working folder, and a table's column.
    if name == "PWD" || name.eq_ignore_ascii_case("primary_key") {
        return false;
    }
    let words = words_of(name);
    let has_harmless_key = words.iter().any(|word| is_among(HARMLESS_KEY_WORDS, word))
        && !words.iter().any(|word| word == "private" || word == "api");

    let names_secret = |&index: &usize| {
        let word = words[index].as_str();
        let only_begins_name = index == 0 && words.len() > 1;
        let mut endings = SECRET_ENDINGS.split(' ');
        match word {
            "key" if has_harmless_key => false,
            "keys" => index > 0 && words[index - 1] == "api",
            _ if is_among(SECRET_WORDS, word) => !only_begins_name,
            _ => endings.any(|ending| word.ends_with(ending)),
        }
    };
    (0..words.len()).rfind(names_secret).is_some_and(|index| {
        // Only the last word can describe: `PASSWORD_DB_MAIN` is a password.
        let last = words[index + 1..].last();
        !last.is_some_and(|word| is_among(DESCRIPTIVE_WORDS, word))
    })
}

/// Whether a name says that its value is an ordinary one, such as a region or a version.
pub fn is_descriptive_name(name: &str) -> bool {
    let words = words_of(name);
    let is_public = |word: &String| word == "public" || word == "publishable";
    let last = words.last();
    last.is_some_and(|word| is_among(DESCRIPTIVE_WORDS, word)) || words.iter().any(is_public)
}

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Splits `API_KEY2`, `api-key` and `apiKey` alike, into words of lower-case letters.
fn words_of(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_ascii_alphabetic() {
            let is_hump = previous.is_ascii_lowercase() && letter.is_ascii_uppercase();
            match words.last_mut() {
                Some(word) if previous.is_ascii_alphabetic() && !is_hump => {
                    word.push(letter.to_ascii_lowercase());
                }
                _ => words.push(letter.to_ascii_lowercase().into()),
            }
        }
        previous = letter;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_every_usual_shape_are_told_apart() {
        let secret = "API_KEY_PROD MYSQL_PWD NPM_CONFIG__AUTH GITHUB_TOKEN_WORK DB_PASS_2 PGPASSWORD \
                      SECRET_KEY_BASE _authToken x-api-key --client-secret DOCKER_AUTH_CONFIG \
                      GPG_PRIVATE_KEY OPENAI_API_KEYS TF_TOKEN_app_terraform_io Authorization";
        for name in secret.split(' ') {
            assert!(is_secret_name(name), "{name}");
        }
        let ordinary = "PWD OLDPWD PATH SSH_AUTH_SOCK XAUTHORITY MAX_TOKENS api_key_env token_limit \
                        api_key_header \
                        GIT_CONFIG_KEY_0 GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM STRIPE_PUBLIC_KEY \
                        PASSWORD_STORE_DIR AUTH_PROVIDER GIT_ASKPASS keep_keys KEYTIMEOUT";
        for name in ordinary.split(' ') {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
