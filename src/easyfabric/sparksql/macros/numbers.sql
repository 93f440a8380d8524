macro spark_floor_divide(dividend, DIVISOR) as dividend // DIVISOR - (dividend % DIVISOR < 0)::integer;

macro spark_divisor(divisor, dividend) as
    case
        when divisor <> 0 then divisor
        when divisor is null or dividend is null then null
        when spark_fail('division by zero') then null
    end;

macro spark_pmod(dividend, divisor) as
    case when dividend % divisor < 0 then (dividend % divisor + divisor) % divisor else dividend % divisor end;

-- Java's cast of a double to an int or a long.
macro spark_saturate(numeral, BITS) as
    case
        when isnan(numeral) then 0
        when numeral >= pow(2, BITS - 1) then (1::hugeint << (BITS - 1)) - 1
        when numeral <= -pow(2, BITS - 1) then -(1::hugeint << (BITS - 1))
        else trunc(numeral::double)::hugeint
    end;

-- A decimal as digits and a count of places, without the trailing zeros that would use up 128 bits.
macro spark_unscaled(NUMERAL) as
    invoke(lambda written: {
        digits: ('0' || replace(ltrim(written, '-'), '.', ''))::hugeint * if(written[1] = '-', -1, 1),
        places: length(split_part(written, '.', 2))
    }, regexp_replace(NUMERAL::varchar, '(\.\d*?)0+$', '\1'));

-- These two give text with an exponent.
macro spark_decimal_multiply(A, B) as
    invoke(lambda x, y: (x['digits'] * y['digits']) || 'e-' || (x['places'] + y['places']),
        spark_unscaled(A), spark_unscaled(B));

-- Long division, cut off after PLACES.
macro spark_decimal_divide(A, B, PLACES) as
    invoke(lambda x, y: invoke(lambda shift, divisor: if((x['digits'] < 0) <> (y['digits'] < 0), '-', '') || case
        when shift <= 0 then (abs(x['digits']) // divisor // ('1' || repeat('0', -shift))::hugeint)::varchar
        when length(x['digits']::varchar) + shift <= 38
            then ((abs(x['digits']) || repeat('0', shift))::hugeint // divisor)::varchar
        else list_reduce(range(shift),
            lambda so_far, step: {
                quotient: so_far['quotient'] || so_far['rest'] * 10 // divisor, rest: so_far['rest'] * 10 % divisor
            },
            {quotient: (abs(x['digits']) // divisor)::varchar, rest: abs(x['digits']) % divisor})['quotient']
    end || 'e-' || PLACES, PLACES + y['places'] - x['places'], abs(y['digits'])),
    spark_unscaled(A), spark_unscaled(B));

-- Rounds a number's text, without an exponent, to PLACES, by the RULE 'up' or 'even' for a half, or 'floor' or 'ceiling'.
macro spark_round_text(written, PLACES, RULE) as
    invoke(lambda digits, cut, negative: invoke(lambda kept, dropped: if(negative, '-', '') || (kept + case RULE
            when 'up' then dropped >= '5'
            when 'even' then dropped > '5' or dropped = '5' and kept % 2 = 1
            else dropped <> '' and negative = (RULE = 'floor')
        end::integer) || 'e' || -(PLACES),
        left(digits, cut)::hugeint, rtrim(digits[cut + 1:], '0')),
    repeat('0', 40) || replace(ltrim(written, '-'), '.', '') || repeat('0', 40),
    40 + length(split_part(ltrim(written, '-'), '.', 1)) + PLACES,
    written[1] = '-');

-- Spark rounds the shortest decimal text of a double, not its binary value.
macro spark_round_double(numeral, PLACES, RULE) as
    case
        when not isfinite(numeral) or abs(numeral) >= pow(10, 17 - PLACES) then numeral
        else spark_round_text(spark_positional(numeral::varchar), PLACES, RULE)::double + 0
    end;

macro spark_group_thousands(written) as
    regexp_extract(written, '^-') || ltrim(reverse(regexp_replace(
        reverse(regexp_extract(written, '\d+')), '(\d{3})', '\1,', 'g')), ',') || regexp_extract(written, '\..*');

macro spark_conv(raw, FROM_BASE, TO_BASE, STRICT) as
    case when trim(raw, ' ') <> '' then invoke(lambda negative, total: case
        when total < 18446744073709551616 or not STRICT then invoke(lambda unsigned: invoke(
            lambda places: coalesce(nullif(ltrim(list_reduce(list_transform(places,
                lambda place: '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ'[(unsigned // place % TO_BASE)::integer + 1]),
                lambda later, earlier: earlier || later), '0'), ''), '0'),
            list_reduce(range(ceil(64 / log2(TO_BASE))::integer),
                lambda powers, step: list_append(powers, powers[-1] * TO_BASE), [1::hugeint])),
            case
                when negative and total >= 9223372036854775808 or total >= 18446744073709551616 then 18446744073709551615
                when negative and total > 0 then 18446744073709551616 - total
                else total
            end)
        when spark_fail('overflow in conv') then null
    end, trim(raw, ' ')[1] = '-', list_reduce(
        list_transform(string_split('0' || regexp_extract(trim(raw, ' '),
            '^-?([' || left('0123456789abcdefghijklmnopqrstuvwxyz', FROM_BASE)
            || upper(left('0123456789abcdefghijklmnopqrstuvwxyz', FROM_BASE)) || ']*)', 1), ''),
            lambda digit: instr('123456789abcdefghijklmnopqrstuvwxyz', lower(digit))::hugeint),
        lambda so_far, digit: least(so_far * FROM_BASE + digit, 18446744073709551616))) end;

macro spark_to_number(raw, SHAPE, DOUBTFUL, STRICT := true) as
    case
        when regexp_full_match(raw, SHAPE) then if(contains(raw, '-'), '-', '') || translate(raw, '+-$, ', '')
        when raw is null or not STRICT and (regexp_matches(raw, '[A-Za-z]|^\D*$') or not regexp_matches(raw, DOUBTFUL))
            then null
        when spark_fail('"' || raw || '" does not fit the number format') then null
    end;

-- An unsigned number in a LAYOUT of 0, 9 and commas. Spark writes # for one that does not fit, and that fails here.
macro spark_to_char(written, LAYOUT, PLACES) as
    invoke(lambda whole, part, slots: case
        when whole = '0' and part = '' and PLACES = 0 and LAYOUT[1] = '9' then
            case when not contains(LAYOUT, '0') then repeat(' ', length(LAYOUT)) when spark_inexact('0') then null end
        when length(whole) <= slots and length(part) <= PLACES then lpad(regexp_replace(
            spark_join(list_transform(string_split(LAYOUT, ''), lambda mark, i: if(mark = ',', ',',
                lpad(whole, slots, '0')[length(replace(left(LAYOUT, i), ',', ''))])), ''),
            if(LAYOUT[1] = '0', '^(.)', '^[0,]*(\d)'), '\1'), length(LAYOUT)::integer, ' ')
            || if(PLACES > 0, '.' || rpad(part, PLACES, '0'), '')
        when whole is null then null
        when spark_inexact(written || ', which does not fit the format') then null
    end, split_part(written, '.', 1), rtrim(split_part(written, '.', 2), '0'), length(replace(LAYOUT, ',', ''))::integer);

-- The quotient restores the digits that 1 + x has lost.
macro spark_log1p(x) as
    case when 1 + x = 1 or x > 0 and not isfinite(x) then x when x > -1 then ln(1 + x) * (x / ((1 + x) - 1)) end;

-- Dividing by the longer side keeps the squares from overflowing.
macro spark_hypot(a, b) as
    invoke(lambda longer: case
        when a is null or b is null then null
        when isinf(a) or isinf(b) then 'inf'::double
        when longer = 0 or longer between 1e-100 and 1e100 then sqrt(a * a + b * b)
        else longer * sqrt(pow(a / longer, 2) + pow(b / longer, 2))
    end, greatest(abs(a), abs(b)));
