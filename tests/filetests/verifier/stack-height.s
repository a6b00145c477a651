; Both paths restore the stack pointer before they join.
method c2 (I)V
    test esi, esi
    je join
    push rsi
    pop rsi
join:
    call ()V {}
    return

; The paths join at different heights, so no slot of the map has one meaning.
method c2 (I)V
    test esi, esi
    je join
    push rsi
join:
    call ()V {}  ; unchecked: the stack height
    return

; A string intrinsic extends the stack on one path, and restores the pointer that it saved.
method c2 (I)V
    mov rcx, rsp
    test esi, esi
    je join
    sub rsp, 0x10
join:
    push rcx
    pop rsp
    call ()V {}
    return
