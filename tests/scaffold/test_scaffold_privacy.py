"""Secrets and personal data. The names are model-written."""

import pytest

from easyfabric.scaffold.drafting.privacy import classification_of, is_secret

SECRETS = "password PasswordHash PasswordSalt passwd user_pwd encrypted_password reset_password_token apiKey APIKEY"
SECRETS += " client_secret accesstoken refresh_token private_key pin_code cvv pw_hash salt hash wachtwoord otp_secret"
OTHERS = "password_changed_at password_expires has_password token_count token_id token_type next_page_token passenger"
OTHERS += " secretary row_hash geohash basalt spin boarding_pass compass sort_key PasswordLastChanged max_tokens"
PERSONAL = "email EmailAddress first_name surname phone MobilePhone BirthDate dob address2 postal_code customer_name"
PERSONAL += " fax FaxNumber telefax"
IMPERSONAL = "name product_name email_count email_sent_at address_id zip hostname microphone_id mac_address flip city"


def test_names_are_told_apart():
    assert [name for name in SECRETS.split() if not is_secret(name, "text")] == []
    assert [name for name in OTHERS.split() if is_secret(name, "text")] == []
    assert [kind for kind in ("date", "boolean", "decimal(5,2)") if is_secret("salt", kind)] == []
    assert {classification_of(name, "text") for name in PERSONAL.split()} == {"restricted"}
    assert [name for name in IMPERSONAL.split() if classification_of(name, "text", "products")] == []
    assert (classification_of("name", "text", "customers"), classification_of("IBAN", "text")) == (
        "restricted",
        "sensitive",
    )


@pytest.mark.parametrize(
    "content",
    [
        "token,phone,born_dob,n\nZQX1,+31 6 777 111,01/02/1777,1\nZQX2,+31 6 777 222,01/03/1777,1\n",
        "id,pin\n1,7771\n2,7772\n3,ZQX\n",
        "id,password\n1,ZQXé\n2,café ZQX\n".encode("cp1252"),
        'id,password\n1,"ZQX\n2,b\n',
    ],
)
def test_no_comment_or_message_quotes_them(exports, content):
    result = exports.scaffold({"users.csv": content})
    seen = (result.output + exports.text("users")).replace(str(exports.folder.parent), "")
    assert [value for value in ("ZQX", "777") if value in seen] == []
    (secret,) = (own for name, own in exports.columns("users").items() if name in ("token", "pin", "password"))
    assert (secret["IsActive"], secret["Classification"], "IsPrimaryKey" in secret) == (False, "sensitive", False)


def test_a_malformed_row_with_a_secret_is_not_quoted(exports):
    result = exports.scaffold({"users.csv": "id,password\n1,a\n2,b\n3,c\n4,ZQX,x\n5,e\n"}, code=4)
    assert ("line 5" in result.stderr, "ZQX" in result.output) == (True, False)
