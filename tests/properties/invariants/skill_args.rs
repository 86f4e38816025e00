//! JSON in `--args` gives the same `argv` however it is laid out, and other text reaches the script as it is.

use abilitykit::model::Code;
use abilitykit::model::skill_args::to_argv;
use serde_json::Value;

pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let argv = match to_argv(&text) {
        Ok(argv) => argv,
        Err(error) => return assert_eq!(error.code, Code::InvalidParameter),
    };
    assert!(argv.len() <= 1024);
    assert_eq!(to_argv(&Value::from(argv.clone()).to_string()).as_ref(), Ok(&argv));

    let json = text.trim_start_matches('\u{feff}');
    match serde_json::from_str(json) {
        Ok(value @ (Value::Array(_) | Value::Object(_))) => {
            assert_eq!(to_argv(&format!("\u{feff} {}\r\n", json.replace('\n', "\r\n"))).as_ref(), Ok(&argv));
            for (index, item) in value.as_array().into_iter().flatten().enumerate() {
                match item {
                    Value::Null => assert_eq!(argv[index], ""),
                    Value::String(item) => assert_eq!(&argv[index], item),
                    _ => assert_eq!(&serde_json::from_str::<Value>(&argv[index]).unwrap(), item),
                }
            }
        }
        _ if json.trim().is_empty() => assert!(argv.is_empty()),
        _ if !json.trim_start().starts_with(['[', '{']) => assert_eq!(argv, [text]),
        _ => {}
    }
}
