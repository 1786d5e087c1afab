//! The codes by which providers name the causes of their errors, most of them from their SDKs.

use super::error::ErrorKind;

/// Returns the kind of error that a code stands for, whatever the status and the message.
pub(super) fn kind(code: &str) -> Option<ErrorKind> {
    Some(match code {
        "billing_error"
        | "billing_hard_limit_reached"
        | "billing_not_active"
        | "budget_exceeded"
        | "contract_spend_limit_reached"
        | "credit_balance_exhausted"
        | "enforced_spend_limit_reached"
        | "insufficient_quota"
        | "linked_billing_required"
        | "linked_organization_spend_limit_reached"
        | "organization_spend_limit_exceeded"
        | "organization_usage_limit_exceeded"
        | "project_spend_limit_exceeded"
        | "usage_limit_exceeded" => ErrorKind::Billing,

        "ramp_limit_exceeded"
        | "rate_limit_exceeded"
        | "schema_compilation_rate_limit_exceeded" => ErrorKind::RateLimit,
        "flex_unavailable" | "overloaded_error" | "server_overloaded" => ErrorKind::Overloaded,
        "API_KEY_INVALID" | "invalid_api_key" => ErrorKind::Auth,
        "DeploymentNotFound" | "model_not_found" => ErrorKind::NotFound,
        "invalid_encrypted_content" => ErrorKind::StaleReasoning,

        "context_length_exceeded"
        | "exceed_context_size_error"
        | "request_body_too_large_after_decoding"
        | "request_json_values_limit_exceeded"
        | "request_too_large" => ErrorKind::Overflow { limit: None },

        "empty_image_file"
        | "failed_to_download_image"
        | "image_content_policy_violation"
        | "image_dimensions_too_large"
        | "image_file_not_found"
        | "image_file_too_large"
        | "image_parse_error"
        | "image_too_large"
        | "image_too_small"
        | "invalid_base64_image"
        | "invalid_image"
        | "invalid_image_format"
        | "invalid_image_mode"
        | "invalid_image_url"
        | "media_download_failed"
        | "media_processing_failed"
        | "unsupported_image_media_type" => ErrorKind::NoImages,

        "bio_policy"
        | "content_filter"
        | "content_policy_violation"
        | "cyber_policy"
        | "data_residency_mismatch"
        | "misalignment_policy_violation" => ErrorKind::Forbidden,

        _ => return None,
    })
}

/// Returns the HTTP status that goes with a broad type of error.
pub(super) fn status(code: &str) -> Option<u16> {
    Some(match code {
        "invalid_request" | "invalid_request_error" | "INVALID_ARGUMENT" => 400,
        "authentication_error" | "UNAUTHENTICATED" => 401,
        "permission_error" | "PERMISSION_DENIED" => 403,
        "not_found_error" | "NOT_FOUND" => 404,
        "rate_limit_error" | "RESOURCE_EXHAUSTED" => 429,
        "UNAVAILABLE" => 503,
        _ => return None,
    })
}
