//! A command's variables, and what the model is told about the secret ones that it did not get.

use agentd_policy::CommandEnv;
use agentd_protocol::Env;
use agentd_text::tail;

use crate::tools::Call;

/// How many bytes at the end of a failed command's output are searched.
const MAX_SEARCHED_BYTES: usize = 8 << 10;
const MAX_NAMED: usize = 12;
/// Pieces of the messages of programs that lack a login, in lower case.
const LOGIN_SIGNS: [&str; 9] = [
    " 401",
    " 403",
    "e401",
    "access denied",
    "api key",
    "authenticat",
    "credential",
    "password",
    "unauthori",
];

/// Returns a command's environment: what it may have of the client's, and the variables of a
/// workflow's step.
pub(super) fn environment(call: &Call) -> Env {
    let mut env = of_client(call).env;
    env.extend(call.variables.clone());
    env
}

/// Names the withheld variables that a command seems to have missed. `failure` is its output, if
/// it failed.
pub(super) fn note(command: &str, failure: Option<&str>, call: &Call) -> Option<String> {
    let output = tail(failure.unwrap_or_default(), MAX_SEARCHED_BYTES);
    let is_named = |name: &String| {
        let mut words = [command, output]
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        words.any(|word| word == name)
    };
    let lower = output.to_lowercase();
    let lacks_login = LOGIN_SIGNS.iter().any(|sign| lower.contains(sign));
    if !lacks_login
        && !call
            .scope
            .env
            .keys()
            .any(|name| command.contains(name) || output.contains(name))
    {
        return None;
    }

    let mut withheld = of_client(call).withheld;
    withheld.retain(|name| !call.variables.contains_key(name));
    if withheld.iter().any(is_named) || !lacks_login {
        withheld.retain(is_named);
    }
    withheld.truncate(MAX_NAMED);
    (!withheld.is_empty()).then(|| {
        format!(
            "the sandbox withholds the secrets in these variables: {}. If the command needs one, \
             the user can name it in commands.keep_keys, or you can run the command again with \
             access: [\"unconfined\"]",
            withheld.join(", ")
        )
    })
}

fn of_client(call: &Call) -> CommandEnv {
    CommandEnv::new(&call.scope.config.settings, &call.scope.env, &call.sandbox)
}
