//! Joins the JSON answers that an agent gave for the parts of a text.

use agentd_text::json_in;
use serde_json::Value;

/// Returns one answer that stands for all, or the reason why there is none.
pub(super) fn join(answers: &[String], schema: &Value) -> Result<String, String> {
    let mut joined = Value::Null;
    for answer in answers {
        let value = json_in(answer).ok_or("its answer for one of the parts is not JSON")?;
        joined = join_two(joined, value, schema, "the answer")?;
    }
    Ok(joined.to_string())
}

fn join_two(earlier: Value, later: Value, schema: &Value, name: &str) -> Result<Value, String> {
    match (earlier, later) {
        (Value::Null, value) | (value, Value::Null) => Ok(value),
        (Value::Object(mut fields), Value::Object(later)) => {
            for (name, value) in later {
                let earlier = fields.remove(&name).unwrap_or_default();
                let joined = join_two(earlier, value, &schema["properties"][&name], &name)?;
                fields.insert(name, joined);
            }
            Ok(fields.into())
        }
        (Value::Array(mut items), Value::Array(mut later)) => {
            later.retain(|item| !items.contains(item));
            items.append(&mut later);
            Ok(items.into())
        }
        // Only the schema can tell whether `true` or `false` is the finding that must not get lost.
        (earlier, later) if earlier == later || later == schema["default"] => Ok(earlier),
        (earlier, later) if earlier == schema["default"] => Ok(later),
        (Value::String(_), prose @ Value::String(_)) if schema["enum"].is_null() => Ok(prose),
        (earlier, later) => Err(format!(
            "it read the text in parts, and gave {earlier} and {later} for {name}; make that a \
             list in the step's schema, or give it the `default` that any other value beats"
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_parts_finding_is_lost() {
        for (field, values, expected) in [
            (json!({}), ["[1]", "[2]", "[1]"], Some("[1,2]")),
            (json!({}), ["true", "null", "true"], Some("true")),
            (
                json!({"default": true}),
                ["true", "false", "true"],
                Some("false"),
            ),
            (
                json!({"default": false}),
                ["true", "false", "false"],
                Some("true"),
            ),
            (json!({}), ["true", "false", "false"], None),
            (json!({"default": 0}), ["2", "0", "1"], None),
            (
                json!({"enum": ["a", "b"]}),
                [r#""a""#, r#""b""#, r#""b""#],
                None,
            ),
        ] {
            let answers = values.map(|value| format!(r#"{{"a": {value}}}"#));
            let joined = join(&answers, &json!({"properties": {"a": field}}));
            let expected = expected.map(|value| format!(r#"{{"a":{value}}}"#));
            assert_eq!(joined.ok(), expected, "{values:?}");
        }
    }
}
